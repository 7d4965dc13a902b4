"""What a competent user would write from each library's tutorial, given the whole machine."""
