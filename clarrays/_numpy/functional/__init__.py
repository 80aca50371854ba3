"""Operations that are made of a user's function or kernel."""
