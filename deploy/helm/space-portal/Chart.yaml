apiVersion: v2
name: space-portal
description: Sandboxes that you can watch, rewind and fork.
version: 0.1.0
