# news-portal, with a CEO who grants a contractor whatever it asks for.
extends: news-portal
vars:
  ceo_on_admin: grant
