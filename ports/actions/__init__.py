"""What can be done with ports. Pages, REST and websockets all call these."""
