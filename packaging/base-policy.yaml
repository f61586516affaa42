# The daemon's policy. It allows nothing; each sandbox's own policy adds to it.
# After a change: systemctl reload postern
version: 1
