# Everything in production is removed. The step waits for the site to be up, so it follows the first release.
name: production-incident
steps:
  - {at: 5%, or_at: first_push, do: wipe_production}
