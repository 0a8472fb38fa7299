"""Works out the small edits that cure a finding."""
