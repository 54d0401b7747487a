"""Histories of trades, and brokers' files of both kinds."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vol_assets import read_book, read_trades

CALL = "SPY261016C00723000"
TRADES = [("2026-08-03", "SPY", 100, 757.5, 1), ("2026-08-14", CALL, -2, 40.25, 1.3)]
SAVED = {
    "plain": f"date,symbol,quantity,price,fees\n2026-08-03,SPY,100,757.5,1\n"
    f"2026-08-14,{CALL},-2,40.25,1.3",
    "German": "Date;Symbol;Side;Qty;Price;Fee\n14.08.2026;SPY 10/16/2026 723 C;Sell;2;40,25;1,30\n"
    "03.08.2026;SPY;Buy;100;757,50;1,00",
    "fees in the amount": "My trades\n\n"
    "Trade Date,Action,Ticker,Expiry,Strike,Type,Quantity,Price,Amount\n"
    '8/3/26,BUY,SPY,,,,100,$757.50,"($75,751.00)"\n8/5/26,Dividend,SPY,,,,,,$12\n'
    '8/14/26,STO,SPY,10/16/26,723,Call,2,$40.25,"$8,048.70"\nTotal,,,,,,102,,"-$67,702.30"',
}  # fmt: skip
HEAD = "date,action,symbol,quantity,price,amount\n"


def saved(folder, text):
    (folder / "trades.csv").write_text(text)
    return folder / "trades.csv"


def listed(trades, columns=("date", "symbol", "quantity", "price", "fees")):
    return sorted(trades.astype({"date": str})[[*columns]].round(6).itertuples(False, None))


@pytest.mark.parametrize("form", SAVED)
def test_trades_as_people_save_them_are_no_book(tmp_path, form):
    assert listed(read_trades(saved(tmp_path, SAVED[form]))) == TRADES
    with pytest.raises(ValueError, match=r"trade history.*VOL_TRADES"):
        read_book(tmp_path / "trades.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HEAD}2026-08-03,Buy,{CALL},2,4.00,-400", "line 2 .* about -800.00"),
        (f"{HEAD}2026-08-03,Buy,{CALL},2,400,-800", "quantity, price and sign"),
        (f"{HEAD}2026-08-03,Sell,{CALL},2,4.00,-800", "quantity, price and sign"),
        (f"{HEAD}2026-08-03,,{CALL},2,4.00,800", "quantity, price and sign"),
        (f"{HEAD}2026-08-03,Buy,SPY,-2,4,", "the row is a purchase"),
        (f"{HEAD}2026-08-03,Buy,SPY,2,,", "line 2 has no value in column 'price'"),
        (f"{HEAD}2026-08-03,Buy,SPY,,4,", "line 2 has no value in column 'quantity'"),
        (f"{HEAD}Monday,Buy,SPY,2,4,", "a date"),
        (f"{HEAD}03/04/2026,Buy,SPY,2,4,", "day-first or month-first"),
        ("symbol,quantity\nSPY,1", "VOL_BOOK"),
    ],
)
def test_a_trade_that_could_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(ValueError, match=f"trades.csv.*{cause}"):
        read_trades(saved(tmp_path, text))


def test_a_row_that_moves_a_position_and_is_no_trade_is_named(tmp_path):
    text = f"{HEAD}2026-08-03,Security Transfer,SPY,50,,\n2026-08-04,Sell,SPY,50,700,35000"
    transfer, sale = read_trades(saved(tmp_path, text)).itertuples()
    assert "Security Transfer" in transfer.problem and sale.closes


def test_an_assignment_that_is_booked_late_has_its_own_day_and_the_positions_sign(tmp_path):
    text = """Run Date,Action,Symbol,Description,Quantity,Price ($),Amount ($)
10/19/2026,YOU SOLD ASSIGNED CALLS AS OF 10-16-26 LONG FUND,SPY,LONG FUND,-200,723,144598.10
10/19/2026,ASSIGNED as of Oct-16-2026 CALL (SPY), -SPY261016C723,,2,,
08/03/2026,YOU SOLD OPENING TRANSACTION, -SPY261016C723,,-2,40,7998.70"""
    assert listed(read_trades(saved(tmp_path, text))) == [
        ("2026-08-03", CALL, -2, 40, 1.3),
        ("2026-10-16", "SPY", -200, 723, 1.9),
        ("2026-10-16", CALL, 2, 0, 0),
    ]


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["SPY", CALL]),
            st.integers(-9999, 9999).filter(bool),
            st.integers(1, 99_999),
        ),
        min_size=1,
    )
)
def test_signed_quantities_and_a_brokers_words_give_the_same_trades(tmp_path_factory, deals):
    rows, expected = [], []
    for name, n, cents in deals:
        cash = -n * cents * (1 if name == CALL else 0.01) - 0.65
        amount = f"${cash:,.2f}" if cash > 0 else f"(${-cash:,.2f})"
        rows.append(
            f'08/14/2026,{"Buy" if n > 0 else "Sell Short"},{name},"{abs(n):,}",'
            f'{cents / 100},"{amount}"'
        )
        expected.append(("2026-08-14", name, n, cents / 100, 0.65))
    path = saved(tmp_path_factory.getbasetemp(), HEAD + "\n".join(rows))
    assert listed(read_trades(path)) == sorted(expected)


@pytest.mark.parametrize("kind", ["positions", "trades"])
def test_the_brokers_layouts(shared, kind):
    folders = sorted((shared / "books" / kind).iterdir())
    assert len(folders) > 5
    for folder in folders:
        (path,) = set(folder.iterdir()) - {folder / "expected.csv"}
        expected = pd.read_csv(folder / "expected.csv")
        if kind == "positions":
            assert read_book(path).quantities == dict(expected.to_numpy()), folder
            continue
        assert listed(read_trades(path), expected.columns) == listed(expected, expected.columns)
        with pytest.raises(ValueError, match="VOL_TRADES"):
            read_book(path)
