"""The columns of the blend's features. A stored network depends on their order.

They are plain integers, which numba treats as constants.
"""

# What is known of an item. From GOAL_RATE to EVIDENCE_RATES, each is the logarithm of a count over
# what is usual for the item's popularity.
POPULARITY, GOAL_RATE, DISLIKE_RATE, RECENCY = 0, 1, 2, 3
TREND, QUICK_TREND, SLOW_TREND = 4, 5, 6
EARLINESS, MEAN_STRENGTH, EVIDENCE_RATES = 7, 8, (9, 10, 11)
ITEM_AGE, LOG_LENGTH, NEW, INVERSE_LENGTH = 12, 13, 14, 15

# What a user did with the item itself. Each kind of evidence has a count and a recency.
TIMES_CHOSEN, LATELY_CHOSEN, DUE = 0, 1, 2
EVIDENCE_COUNTS, EVIDENCE_RECENCIES = (3, 5, 7), (4, 6, 8)
EVER_CHOSEN, SHARE_OF_VISITS, JUST_MET, OWN_DISLIKE = 9, 10, 11, 12
TIME_SINCE, OWN_STRENGTH, PLACES_BACK = 13, 14, 15

# What is known of a user. The last two scale the products with their factors.
ITEMS_MET, VISITS, LAST_VISIT_SIZE, IDLE_TIME, SPREAD, REPEATING = range(6)
USER_INVERSE_LENGTH, PRODUCT_SCALE = 6, 7

# Products with an item's factors: of the user's factors, scaled; of the directions of their last,
# their recent and their disliked items; and of their factors again, plain and as a cosine.
SCALED, TO_LAST, TO_RECENT, TO_DISLIKED, PLAIN, COSINE = range(6)
