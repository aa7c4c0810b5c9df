"""Starting, inspecting and ending the sandbox's processes, and the environment that they get."""
