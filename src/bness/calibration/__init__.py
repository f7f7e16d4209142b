"""Scale factors from count tables, and event weights from scale factors."""
