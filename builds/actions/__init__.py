"""`templates` has what people ask for, and `job` carries out the builds."""
