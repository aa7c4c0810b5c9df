"""What the stock `kimchi` CLI needs on its own machine in order to use our server."""
