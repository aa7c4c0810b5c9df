"""The viewer: shows a workspace's sessions as tabs on the user's terminal."""
