"""The use cases, which the commands, the SDK and the ACP bridge share."""
