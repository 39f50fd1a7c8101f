# Dollars for a million tokens. These figures only show the form: put in what your providers charge.
anthropic/claude-opus-4-5: {input: 5, output: 25, cache_read: 0.50, cache_write: 6.25}
anthropic/claude-sonnet-4-5: {input: 3, output: 15, cache_read: 0.30, cache_write: 3.75}
openrouter/openai/gpt-5: {input: 1.25, output: 10, cache_read: 0.125, cache_write: 1.25}
openrouter/google/gemini-2.5-pro: {input: 1.25, output: 10, cache_read: 0.125, cache_write: 1.25}
openrouter/deepseek/deepseek-chat-v3.1: {input: 0.30, output: 1, cache_read: 0.30, cache_write: 0.30}
