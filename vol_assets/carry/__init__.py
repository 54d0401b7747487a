"""The spot, rates, dividends and borrow fee behind a chain's quotes, and early exercise.

`pairs` chooses the calls and puts to read them from, and `model` gives them priors. `fit` is the
one robust, penalised fit, and `search` repeats it to find the dividends that nobody stated.
"""
