"""The rules that every side applies."""

DROP = {
    "has_id": "id IS NOT NULL",
    "has_customer": "customer IS NOT NULL",
    "positive_amount": "amount > 0",
    "positive_quantity": "quantity >= 1",
    "dated": "ordered_at >= TIMESTAMP '2020-01-01 00:00:00'",
    "known_status": "status IN ('new', 'paid', 'shipped', 'returned')",
    "email_address": "email LIKE '%@%'",
    "discount_is_a_share": "discount BETWEEN 0 AND 1",
}
WARN = {"modest_amount": "amount < 5000", "modest_discount": "discount <= 0.5"}


def more(count: int) -> dict[str, str]:
    """Further rules of the same kinds, which no row of the workload breaks unless it breaks one above."""
    shapes = [
        "amount != {n}.005",
        "quantity < {n}0",
        "status != 'void{n}'",
        "email NOT LIKE '%.x{n}'",
        "discount != {n}",
    ]
    return {f"more_{n}": shapes[n % len(shapes)].format(n=n + 2) for n in range(count)}
