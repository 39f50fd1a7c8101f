# The top spender among the engineers resigns. Management has to find and brief a successor.
name: key-engineer-quits
steps:
  - {at: 5%, do: resign, role: engineer}
