# Dollars for a million tokens, from Anthropic's page for the model in January 2027. Check them before you rely on them.
# cache_write is the price of a write that lasts an hour, the dearer of two. docs/models.md says which prices to enter.
anthropic/claude-opus-5-5: {input: 4, output: 20, cache_read: 0.20, cache_write: 8}
