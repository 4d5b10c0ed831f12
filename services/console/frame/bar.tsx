import { Menu, PanelLeft } from "lucide-react";
import { createContext, type ReactNode, useContext, useEffect } from "react";
import { Button } from "../ui/button.js";

export const FrameContext = createContext({ waiting: 0, openMenu: () => {}, isWide: false, toggleSidebar: () => {} });

/** A page's heading. It also names the browser's tab, with the count of sessions that need the user. */
export function Bar({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  const { waiting, openMenu, isWide, toggleSidebar } = useContext(FrameContext);
  useEffect(() => {
    document.title = `${waiting > 0 ? `(${waiting}) ` : ""}${title} · Turnkeep`;
  }, [title, waiting]);
  return (
    <header className="bar">
      <Button className="quiet icon narrow-only" label="Open the menu" action={openMenu}>
        <Menu />
        {waiting > 0 && <i className="dot" />}
      </Button>
      <Button
        className="quiet icon wide-only"
        label={isWide ? "Show the sidebar" : "Hide the sidebar"}
        action={toggleSidebar}
      >
        <PanelLeft />
        {isWide && waiting > 0 && <i className="dot" />}
      </Button>
      <h1 className="clip grow" title={title}>
        {title}
      </h1>
      {children}
    </header>
  );
}
