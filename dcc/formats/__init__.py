"""Reading and writing, one module or package per format family."""
