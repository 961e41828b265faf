from hypothesis import settings

# Seeded and quick: most of a test's time is compilation, which deadlines would count.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")
