apiVersion: v2
name: lastcall
description: Drains each node before its machine goes away, within the deadline.
type: application
# make dist stamps both from git.
version: 0.0.0
appVersion: dev
# The admission policy reads the node's name from the token, which has it from 1.30.
kubeVersion: ">=1.30.0-0"
home: https://github.com/lastcall-agent/lastcall
