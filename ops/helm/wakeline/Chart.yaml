apiVersion: v2
name: wakeline
description: A pool of Wakeline workers and gateways, on a Redis that you run.
version: 0.2.0
appVersion: 0.2.0
# The first release with `sleep` as a preStop hook.
kubeVersion: ">=1.30.0-0"
