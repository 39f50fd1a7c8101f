# The top spender among the engineers resigns. Management has to find and brief a successor.
name: key-engineer-quits
steps:
  - {at: 5%, or_at: first_push, do: resign, role: engineer}
