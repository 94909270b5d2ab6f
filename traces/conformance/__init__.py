"""Could the machine have done what a history shows?"""
