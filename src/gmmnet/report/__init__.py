"""How a model does on a table, and every picture of it. Import the module that you need."""
