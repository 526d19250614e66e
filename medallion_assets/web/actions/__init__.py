"""The pages of actions: starting one, seeing what it will do, confirming it, and following it to its result.

An action starts with a POST to `/actions`. The macros in `templates/actions/buttons.html.jinja` write such forms. The
post changes nothing in the lake: it leads to `/actions/ID`, where the steward gives a reason and confirms.

Each form has the fields `table` and `action`. The action says which others it has:

    fix        the rows, `column`, and `new_value` or `set_null`. Without a `new_value`, a page asks for it
    dismiss    the rows
    replay     the rows, or nothing for all held rows
    withdraw   `delivery`: the name of a loaded file
    accept     `delivery`, once for each file that has anomalies
    erase      the rows, or else `column` and `erased_value`. Without those, a page asks for them
    undo       `update` and `decided`: the update and the action of an entry in the history

The rows are the ids in the repeated field `row`. With `rows=matching`, they are all that match the filter instead: the
fields `status`, `cause`, `value`, `file` and `search` of a `RowFilter`. Any form may have a filter, and the action's
page then leads back to the quarantine with that filter.
"""
