"""Records a plain function, and replays it for the library.

Each framework turns its function into a `Trace`. What may be rounded, and by how much, is decided
in checker/oracle/shadow/; nothing here draws noise or judges.
"""
