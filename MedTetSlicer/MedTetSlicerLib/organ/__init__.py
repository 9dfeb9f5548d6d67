"""Any breathing organ in the scene: what its steps take, their jobs, and their results."""
