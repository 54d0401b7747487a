"""How brokers and people lay out positions and trades. A new layout is new entries here."""

import re

_CONTRACT = "optionsymbol contractsymbol occsymbol osisymbol optioncode contract option"
# By role, the names of its columns without case, spaces or punctuation, best first.
_COLUMNS = {
    "symbol": "symbol symbolcusip ticker instrument financialinstrument "
    f"financialinstrumentdescription security stock underlying underlyingsymbol {_CONTRACT}",
    "contract": _CONTRACT,
    "description": "description securitydescription securityname name",
    "quantity": "filled filledqty quantity qty qtyquantity position pos netqty longquantity "
    "longqty units contracts shares",
    "contracts": "contracts",
    "shares": "shares",
    "short": "shortquantity shortqty",
    "direction": "longshort ls buysell bs direction side action transcode transactiontype "
    "subtype position pos type positiontype poseffect openclose opencloseindicator",
    "expiry": "expiry expiration expirationdate expirydate exp expdate expires",
    "strike": "strike strikeprice exerciseprice",
    "right": "putcall callput callorput pc cp right optiontype type side",
    "kind": "securitytype sectype assetcategory assetclass assettype instrumenttype type",
    "currency": "currency currencyprimary",
    "multiplier": "multiplier mult",
    "value": "marketvalue mktvalmarketvalue currentvalue markvalue endingvalue positionvalue value",
    "date": "tradedate filledtime exectime executiontime datetime activitydate rundate "
    "transactiondate date timeplaced",
    "status": "status",
    "price": "avgprice averageprice fillprice tprice tradeprice price",
    "fees": "fees fee commission commissions feescomm commfee commissionsfees ibcommission",
    "amount": "amount netamount netcash total proceeds value",
    "code": "code notes",
}
COLUMNS = {role: names.split() for role, names in _COLUMNS.items()}


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])", re.IGNORECASE)


# Sections and rows that repeat others, or hold no positions or trades.
PASSED_TITLES = _words("cash balances|order history|working orders|canceled orders")
FLEX_TITLES = _words("((long|short) )?open ?positions?|trades?|tradeconfirm")
REPEATS = {
    "header": {"subtotal", "total", "notes"},
    "datadiscriminator": {"trade", "closedlot", "lot"},
    "levelofdetail": {"lot", "closed_lot"},
}
TITLES = _words("stocks|equities|options|futures|bonds|funds|forex|crypto|other|cash|none")
TOTALS = _words(r"^(sub ?|grand )?totals?|(sub)?totals?:?$")
GROUPED_BY_UNDERLYING = {"instrument", "days"}  # thinkorswim's columns for a position statement
PRICED_BY_CONTRACT = {"averageprice", "subtype", "multiplier"}  # tastytrade's
TRADE_DATES = {"tradedate", "filledtime", "exectime", "activitydate", "rundate", "timeplaced"}

SHORT = _words("short|sell|sold|sld|sale|written|write|sto|stc|ss|s")
LONG = _words("long|buy|bought|bot|purchase|reinvest(ment| shares)|bto|btc|b|l")
CLOSES = _words("clos(e|ing)|cover|stc|btc")
OPENS = _words("open(ing)?|short|ss")
REMOVED = _words("expir(ed|ation|y)|assign(ed|ment)|exercised?|oexp|oasgn|oexcs")
UNFILLED = _words("cancell?ed|rejected|expired|failed|working|pending|open")
NO_SIDES = re.compile("term|period|holding|gain|rating|root")  # their Short or Sell is no side

# What the book can't value, though its symbol may look like a ticker.
OTHER_KINDS = _words(
    "fut|fop|futures?|bonds?|fixed income|treasury|bill|forex|crypto(currency)?|war|warrants?|cfds?"
)
OPTION_KINDS = _words("opt|options?")
_STRIKE = r"\$?(?P<strike>\d[\d,]*(?:\.\d+)?)"
_RIGHT = r"(?P<right>CALL|PUT|C|P)"
_ROOT = r"(?P<root>[$^]?[A-Z][A-Z./-]{0,6}\d?)"
_EXPIRY = (
    r"(?P<expiry>\d\d?/\d\d?/\d{2,4}|\d{4}-\d\d-\d\d|\d\d?[ -]?[A-Z]{3}[ -]?\d{2,4}"
    r"|[A-Z]{3,9} ?\d\d?[ ,']+\d{2,4})"
)
_SIZE = r"(?: \((?P<size>\d+) SHS\))?"
# Contracts in words, in upper case. One without a root takes it from its row or its group.
CONTRACTS = [
    re.compile(pattern)
    for pattern in (
        r"\[(?P<symbol>.+) (?P<size>\d+)\]$",  # KO APR2026 65 P [KO 260417P00065000 100]
        rf"^{_RIGHT} \({_ROOT}\) .*?{_EXPIRY} {_STRIKE}{_SIZE}",  # PUT (KO) COKE APR 17 26 $65
        # 100 (Weeklys) 24 APR 26 65 PUT
        rf"^(?P<size>\d\S*) (?P<series>\(.*\) )?{_EXPIRY} (?:[\[(]\w+[])] )?{_STRIKE} {_RIGHT}$",
        rf"^(?:{_ROOT} )?{_EXPIRY} {_STRIKE} ?{_RIGHT}$",  # KO 04/17/2026 65.00 P
        rf"(?:^|FOR ){_ROOT} {_EXPIRY} {_RIGHT} ?{_STRIKE}$",  # KO 4/17/2026 Put $65.00
        rf"^{_ROOT} {_STRIKE} ?{_RIGHT} {_EXPIRY}$",  # KO 65P 4/17/26
        rf"^{_RIGHT} .* {_STRIKE} EXP {_EXPIRY}$",  # PUT COKE $65 EXP …
    )
]
# Words that only an option has. A fund's name may have "covered call" or "put write".
OPTION_WORDS = re.compile(
    r"^(CALL|PUT)S?\b(?! ?WRITE)|\d ?(CALL|PUT)S?\b(?! ?WRITE)|\b(CALL|PUT)S? ?\$?\d|\d ?[CP]$"
    r"|\b\d[\d.]+[CP]\b|\b(CALL|PUT)S?$"
)
