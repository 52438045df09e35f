"""Sources of subjects: IVa, studies, BIDS and MOABB."""
