(function_item name: (_) @name) @function
(impl_item type: (_) @name) @scope
(trait_item name: (_) @name) @type
(mod_item name: (_) @name body: (_)) @scope
(attribute_item) @prefix
[(line_comment) (block_comment)] @comment
(struct_item name: (_) @name) @type
(enum_item name: (_) @name) @type
(union_item name: (_) @name) @type
(source_file (type_item name: (_) @name) @type)
(const_item name: (_) @name) @constant
(static_item name: (_) @name) @constant
(macro_definition name: (_) @name) @macro
(source_file (macro_invocation (token_tree) @unparsed))
(source_file (expression_statement (macro_invocation (token_tree) @unparsed)))
(declaration_list (macro_invocation (token_tree) @unparsed))
