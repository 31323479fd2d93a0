(function_definition declarator: (_) @name body: (_)) @function
(struct_specifier name: (_) @name body: (_)) @type
(union_specifier name: (_) @name body: (_)) @type
(enum_specifier name: (_) @name body: (_)) @type
(type_definition type: (_) @value declarator: (_) @name) @type
(declaration declarator: (init_declarator declarator: (_) @name)) @constant
(preproc_def name: (_) @name value: (_)) @constant
(preproc_function_def name: (_) @name) @macro
(comment) @comment
