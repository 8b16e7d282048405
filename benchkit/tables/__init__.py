"""Tables as people save them, and the opinion scores in them."""
