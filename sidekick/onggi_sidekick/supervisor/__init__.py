"""The small process that starts a local sandbox, holds its sockets and restarts its sidekick.

`launching` prepares the mounts and cgroups, `supervising` is the main loop, and `confinement` turns
a child into the sandbox. One supervisor runs for each workspace, so it imports little.
"""
