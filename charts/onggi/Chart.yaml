apiVersion: v2
name: onggi
description: Self-hosted sandboxes for remote coding sessions
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0" # native sidecars, and the node's addresses in the downward API
