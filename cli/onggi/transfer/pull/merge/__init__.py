"""Works out the three-way merge of branches, the index and files. It writes nothing in the tree."""
