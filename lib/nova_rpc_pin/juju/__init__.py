"""The part that knows ops: relations, actions, and the object that a charm adds."""
