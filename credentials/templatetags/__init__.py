"""Tags for pages of the apps below this one."""
