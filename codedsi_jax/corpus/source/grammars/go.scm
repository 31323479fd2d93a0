(function_declaration name: (_) @name body: (_)) @function
(method_declaration receiver: (parameter_list (parameter_declaration type: (_) @owner)) name: (_) @name) @function
(source_file (var_declaration (var_spec name: (_) @name value: (expression_list . (func_literal) .)) @function))
(source_file
  (var_declaration (var_spec_list (var_spec name: (_) @name value: (expression_list . (func_literal) .)) @function)))
(comment) @comment
(type_spec name: (_) @name) @type
(type_alias name: (_) @name) @type
(const_spec . name: (_) @name) @constant
(var_spec . name: (_) @name) @constant
