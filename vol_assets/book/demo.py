"""A small book and two exotics on the synthetic demo market."""

# Shares with a collar, and a short straddle that a longer one hedges.
POSITIONS = """\
symbol,quantity
DEMO,1000
DEMO240621P00450000,10
DEMO240621C00510000,-10
DEMO240419C00470000,-5
DEMO240419P00470000,-5
DEMO241220C00470000,3
DEMO241220P00470000,3
"""
# Both are priced on the grid and end together, so they share their fits and their compiled code.
PRODUCTS = """\
[[product]]
name = "Knock-in put"
ticker = "DEMO"
quantity = 1000
kind = "barrier"
start = 2024-03-26
expiry = 2024-06-21
strike = 435
is_call = false
barrier = 370
style = "down_in"

[[product]]
name = "Autocall note"
ticker = "DEMO"
quantity = -100
kind = "autocall"
start = 2024-03-26
expiry = 2024-06-21
frequency = "monthly"
notional = 1000
call_level = 435
coupon = 0.015
coupon_level = 390
strike = 435
barrier = 350
"""
