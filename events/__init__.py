"""What happens in a tenant, as a stream and as webhooks."""
