"""The sandbox's end of moving an agent's conversation. The CLI runs it over SSH."""
