"""Each result in words, once. The terminal, Markdown, the notebook and the page only lay these reports out."""
