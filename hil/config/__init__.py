"""Options, profiles and other files that users write, checked and typed."""
