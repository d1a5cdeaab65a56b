"""The HTTP side of the server: who may call, how much, and the routes."""
