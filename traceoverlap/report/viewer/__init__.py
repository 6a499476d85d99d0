"""The timeline that a page or a notebook can explore: runs packed as columns, and the script that draws them."""
