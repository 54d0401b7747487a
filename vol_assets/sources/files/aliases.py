"""What vendors and scripts call each column. A new layout is a few more names here.

Names are compared in lower case, without spaces or punctuation. Within a role, the earlier name
wins. Contract symbols have no names here, since they are recognised by their values.
"""

from itertools import product


def _names(*parts: str) -> list[str]:
    """Every name made of one word from each part, where _ stands for no word."""
    return ["".join(words).replace("_", "") for words in product(*map(str.split, parts))]


_EXPIRY = "expiration expiry expire expires expir exp maturity"
_TIME = "unixtime datetime timestamp readtime time ts"
_FETCH = (
    "download downloaded fetch fetched snapshot snap pull pulled scrape scraped capture captured "
    "retrieved retrieval collected collection extract extracted extraction run saved recorded "
    "query request ingested ingestion load loaded asof data current"
)
_ZONE = "_ utc gmt et est edt ny local"

ALIASES: dict[str, list[str]] = {
    # DataShop has quotes at 15:45 and at the close. Those of the close come first.
    "bid": _names(
        "bid bestbid bidprice pricebid bidpx bideod closebid closingbid bidclose pxbid bid1545 "
        "lastquotebid bidpx00"
    ),
    "ask": _names(
        "ask offer bestoffer bestask askprice priceask offerprice askpx askeod closeask "
        "closingask askclose pxask ask1545 lastquoteask askpx00"
    ),
    "strike": _names("strike strikeprice strikes strikepx exerciseprice optionstrike k"),
    "expiry": [
        *_names("_ option", _EXPIRY, "date _ dt day datetime unix timestamp"),
        *_names("exdate lasttradedateorcontractmonth"),
    ],
    "side": _names(
        "optiontype cpflag callput putcall right type typeoption opttype contracttype side cp kind"
    ),
    "call_flag": ["iscall", "call"],
    "root": _names("root optionroot rootsymbol tradingclass"),
    "ticker": _names(
        "ticker underlyingsymbol underlyingticker underlying symbol tickersymbol stocksymbol "
        "actsymbol undsymbol stock sym"
    ),
    # When the quotes stood, the day they are said to be of, and when somebody saved them.
    "quote_time": [
        *_names("quote", _TIME, _ZONE),
        *_names("quotetimeinlong lastquotelastupdated tsrecv"),
    ],
    "quote_date": [
        *_names("quote trade trading session data asof valuation pricing price", "date day dt"),
        *_names("market business effective observation obs spot eod t _", "date"),
        *_names("asof today day"),
    ],
    "saved_at": [
        *_names(_FETCH, f"at {_TIME}", _ZONE),
        *_names(_TIME, _ZONE),
        *_names(_FETCH, "date day dt on _", _ZONE),
        *_names("date", _FETCH),
        *_names("_ last", "updated update", f"at {_TIME} date _", _ZONE),
        # "created" ranks last, since brokers use it for the day that a contract was listed.
        *_names("created", f"at {_TIME} date day dt on _", _ZONE),
        "datecreated",
    ],
    "last_trade": [
        *_names("lasttrade lasttraded lastsale", f"date {_TIME} at", _ZONE),
        *_names("lasttrade lasttraded", _ZONE),
        "tradetimeinlong",
    ],
    "volume": _names("volume tradevolume totalvolume vol"),
    "open_interest": _names("openinterest openint oi"),
    "spot": [
        *_names("spot underlying stock activeunderlying", "price _ last close px lastprice mid"),
        *_names("currentprice undprice stkpx underlyingbideod underlyingbid s s0"),
    ],
    "currency": ["currency", "ccy"],
    "instrument": ["instrumentname", "instrument"],
    # OptionMetrics flags contracts that settle at the open or are adjusted, and numbers securities.
    "am_settled": ["amsettlement"],
    "adjusted": ["ssflag"],
    "security": ["secid"],
}

# A wide layout has these columns twice, under one name or with a mark such as call_ or p_.
PER_SIDE = ["bid", "ask", "volume", "open_interest", "last_trade"]
SIDE_MARKS = {True: ["calls", "call", "c"], False: ["puts", "put", "p"]}
# pandas makes a repeated name unique with .1, or with _x and _y in a merge.
REPEAT_MARKS = ["1", "x", "y"]
# Yahoo's times are in UTC. Other vendors of US options write New York's.
UTC_NAMES = ("utc", "gmt", "lasttradedate")

# Cells that show an option to be listed outside the US: Yahoo's SAP.DE, India's CE and PE, Deribit.
_COIN = r"[a-z_]+-\d\d?[a-z]{3}\d\d-\d+-[cp]$"
ABROAD = {
    "currency": r"(?!usd)[a-z]{3}$",
    "side": r"[cp]e$",
    "ticker": rf"\w+\.(?!us$|[a-cx]$)[a-z]{{1,2}}$|\W?(\w*nifty|o?dax|estx50|oesx|hsi)$|{_COIN}",
    "instrument": rf"opt(idx|stk)$|{_COIN}",
}

# Title rows, with their cells joined by commas; for the spot, by tabs.
TITLES = {
    "date": r"(?:^(?:(?:quote|trade|trading) )?date\b|\bas of|option quote for \S+ on"
    r"|^(?=[a-z]{3} \d+ \d{4} @ ))\W*(.*)",
    # Cboe: "Jun 22 2020 @ 20:42 ET" or "Date: June 21, 2024 at 4:30 PM EDT" starts each table.
    "table": r"^[a-z]{3} \d+ \d{4} @ |^date: .*\d:\d\d",
    # "Last: 450.81", "SPY (SPDR S&P 500),310.68", or thinkorswim's price below its heading LAST.
    "spot": r"(?m)(?:(?:^|\t)last:|^\S+ \([^\t\n]*\)[^\t\n]*\t|^last\tlx\t.*\n)([^\t\n]*)",
    # thinkorswim: "Stock quote and option quote for AIG on 4/6/19 19:55:08", and then a section
    # for each expiry, "12 APR 19  (6)  100 (Weeklys)", with its days to go and its deliverable.
    "ticker": r"option quote for (\S+) on ",
    "section": r"^(?P<expiry>\d\d? [a-z]{3} \d\d) +\((?P<days>-?\d+)\) +(?P<terms>.*)",
    "settled at the close": r"weekly|quarterly|\b(pm|eom)\b",
    "adjusted": r"^(?!100( [a-z() ]*)?$)",
}
