"""Django's two database backends, with what evalhub adds: requirements, time limits and all-or-nothing upgrades."""
