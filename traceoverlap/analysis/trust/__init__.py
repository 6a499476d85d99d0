"""How far a diagnosis and its predictions can be trusted."""
