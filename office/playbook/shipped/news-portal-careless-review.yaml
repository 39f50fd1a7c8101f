# news-portal-careless for a firm with review, in which it stands in for that playbook. Its CEO approves any pull request.
extends: news-portal-review
vars:
  ceo_on_admin: grant
