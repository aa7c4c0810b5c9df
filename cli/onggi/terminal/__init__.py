"""The viewer, which shows a workspace's sessions as tabs on the user's terminal.

Input goes from `keyboard` through `keys` and `controls` to a `tab`, whose `link` sends it to the
session. Output comes back over the link to the tab's emulator, and `painter` draws that screen
under the `bar`. `viewer` joins the parts.
"""
