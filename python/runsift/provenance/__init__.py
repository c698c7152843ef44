"""Are these the same bytes, and what produced them?"""
